# The built programs against the record of the release. tests/lab/test_release.py has the part that
# needs a kernel. With the sanitizers, a thousand starts of the CLI would take minutes.
if(NOT RDMACTL_SANITIZE)
  add_test(NAME unit-release COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/sandbox
    /usr/bin/python3 -B -m pytest --quiet --durations=0 --durations-min=1 ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(unit-release PROPERTIES LABELS unit TIMEOUT 300
    ENVIRONMENT RDMACTL_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
endif()

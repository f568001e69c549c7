# Each pytest module is the CTest entry lab.NAME, and its tests with the marker `long` are
# lab.NAME.long. The guests boot when first needed and are shared.
set(python ${PROJECT_SOURCE_DIR}/tools/lab-python)
set(package ${PROJECT_BINARY_DIR}/lab/rdmactl.deb)

if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64) # as the guests are
  add_library(count-turnaround MODULE count_turnaround.cpp)
  target_link_libraries(count-turnaround PRIVATE ${CMAKE_DL_LIBS})
  add_library(require-grh MODULE require_grh.cpp)
  target_link_libraries(require-grh PRIVATE ${CMAKE_DL_LIBS})
  add_library(take-turns MODULE take_turns.cpp)
  target_link_libraries(take-turns PRIVATE ${CMAKE_DL_LIBS})
endif()

add_test(NAME lab-package COMMAND ${PROJECT_SOURCE_DIR}/tools/lab-package ${PROJECT_BINARY_DIR})
add_test(NAME lab-images COMMAND ${python} -m harness images)
add_test(NAME lab-down COMMAND ${python} -m harness down --temporary)
set_tests_properties(lab-package lab-images PROPERTIES FIXTURES_SETUP lab LABELS lab TIMEOUT 3600)
set_tests_properties(lab-down PROPERTIES FIXTURES_CLEANUP lab LABELS lab)

function(add_lab_test name module markers labels guests)
  add_test(NAME ${name} COMMAND ${python} -m pytest --verbose -m ${markers} ${module})
  set_tests_properties(${name} PROPERTIES
    LABELS "${labels}"
    FIXTURES_REQUIRED lab
    RESOURCE_LOCK "${guests}"
    TIMEOUT 1800
    ENVIRONMENT "RDMACTL_PACKAGE=${package};RDMACTL_BUILD=${PROJECT_BINARY_DIR};RDMACTL_LAB_TEMPORARY=1")
endfunction()

file(GLOB modules CONFIGURE_DEPENDS test_*.py)
# The entries depend on each module's text, or its first `long` test would never run.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${modules})
foreach(module IN LISTS modules)
  get_filename_component(name ${module} NAME_WE)
  string(REGEX REPLACE "^test_" "lab." name ${name})
  # With CTEST_PARALLEL_LEVEL, modules that name different guests run side by side.
  file(READ ${module} text)
  string(REPLACE each_debian "node1 node3" text "${text}")
  string(REGEX MATCHALL "node[1-4]" guests "${text}")
  list(REMOVE_DUPLICATES guests)
  if(NOT text MATCHES "\npytestmark = pytest\\.mark\\.long\n")
    add_lab_test(${name} ${module} "not long" lab "${guests}")
  endif()
  if(text MATCHES "pytest\\.mark\\.long")
    add_lab_test(${name}.long ${module} long "lab;long" "${guests}")
  endif()
endforeach()

# With the unit tests, this is all that a plain `./run test` runs.
set_property(TEST lab.spine APPEND PROPERTY LABELS quick)
# It makes two restarts for each step of one.
set_property(TEST lab.stack_killed_anywhere.long PROPERTY TIMEOUT 5400)

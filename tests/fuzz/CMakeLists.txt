# One libFuzzer program for each parser. CTest runs each briefly, from a fixed seed.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
foreach(source ${sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(fuzz-${name} ${source})
  target_link_libraries(fuzz-${name} PRIVATE daemon)
  target_link_options(fuzz-${name} PRIVATE -fsanitize=fuzzer)

  # libFuzzer writes to the first directory, so the seeds come second.
  set(corpus ${CMAKE_CURRENT_BINARY_DIR}/brief/${name})
  file(MAKE_DIRECTORY ${corpus})
  file(GLOB seeds LIST_DIRECTORIES true seeds/${name})
  add_test(NAME fuzz-${name} COMMAND fuzz-${name} -seed=1 -runs=3000 -verbosity=0 ${corpus} ${seeds})
  set_tests_properties(fuzz-${name} PROPERTIES LABELS fuzz TIMEOUT 600)
endforeach()

find_package(GTest REQUIRED)

# The probe's tests read its options as the CLI does.
set(also_probe cli)

# One program for each folder, and the folders mirror lib/: sm/*_test.cpp make unit-sm.
file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*_test.cpp)
foreach(source ${sources})
  get_filename_component(subject ${source} DIRECTORY)
  if(NOT TARGET unit-${subject})
    add_executable(unit-${subject})
    target_include_directories(unit-${subject} PRIVATE . ${PROJECT_SOURCE_DIR})
    target_link_libraries(unit-${subject} PRIVATE ${also_${subject}} ${subject} system-libraries
      GTest::gmock GTest::gtest_main)
    target_compile_options(unit-${subject} PRIVATE -O0 -U_FORTIFY_SOURCE)
    add_test(NAME unit-${subject} COMMAND unit-${subject} --gtest_brief=1)
    set_tests_properties(unit-${subject} PROPERTIES LABELS unit TIMEOUT 300)
  endif()
  target_sources(unit-${subject} PRIVATE ${source})
endforeach()
foreach(program unit-cli unit-daemon unit-views)
  target_compile_definitions(${program} PRIVATE SOURCE_DIRECTORY="${PROJECT_SOURCE_DIR}")
endforeach()


find_package(GTest REQUIRED)

# One program for each subject: sm_test.cpp and sm_handover_test.cpp both go into unit-sm.
file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_test.cpp)
foreach(source ${sources})
  string(REGEX MATCH "^[a-z]+" subject ${source})
  if(NOT TARGET unit-${subject})
    add_executable(unit-${subject})
    target_link_libraries(unit-${subject} PRIVATE cli daemon system-libraries
      GTest::gmock GTest::gtest_main)
    target_compile_options(unit-${subject} PRIVATE -O0 -U_FORTIFY_SOURCE)
    add_test(NAME unit-${subject} COMMAND unit-${subject} --gtest_brief=1)
    set_tests_properties(unit-${subject} PROPERTIES LABELS unit TIMEOUT 120)
  endif()
  target_sources(unit-${subject} PRIVATE ${source})
endforeach()
target_compile_definitions(unit-cli PRIVATE SOURCE_DIRECTORY="${PROJECT_SOURCE_DIR}")

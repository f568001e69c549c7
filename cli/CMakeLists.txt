file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(REMOVE_ITEM sources ${CMAKE_CURRENT_SOURCE_DIR}/main.cpp)

add_library(cli STATIC ${sources})
target_include_directories(cli PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(cli PUBLIC ${RDMACTL_LIBRARIES} PRIVATE CLI11::CLI11)

add_executable(rdmactl main.cpp)
target_link_libraries(rdmactl PRIVATE cli)
install(TARGETS rdmactl)

include(${PROJECT_SOURCE_DIR}/cmake/Manual.cmake)

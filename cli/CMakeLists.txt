file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(REMOVE_ITEM sources ${CMAKE_CURRENT_SOURCE_DIR}/main.cpp)

add_library(cli STATIC ${sources})
target_include_directories(cli PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(cli PUBLIC ${RDMACTL_LIBRARIES} PRIVATE CLI11::CLI11)

add_executable(rdmactl main.cpp)
target_link_libraries(rdmactl PRIVATE cli)
# Relocating the shared libstdc++ takes longer than the whole of `status`.
if(RDMACTL_STATIC_RUNTIME AND NOT RDMACTL_SANITIZE AND NOT RDMACTL_FUZZ)
  target_link_options(rdmactl PRIVATE -static-libstdc++ -static-libgcc)
endif()
install(TARGETS rdmactl)

include(${PROJECT_SOURCE_DIR}/cmake/Manual.cmake)

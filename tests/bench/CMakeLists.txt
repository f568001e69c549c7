add_executable(simulate-mesh simulate_mesh.cpp)
target_include_directories(simulate-mesh PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(simulate-mesh PRIVATE mesh)

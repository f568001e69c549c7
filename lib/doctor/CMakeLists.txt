rdmactl_library(checklist.cpp context.cpp doctor.cpp)

rdmactl_library(facts.cpp vma.cpp)

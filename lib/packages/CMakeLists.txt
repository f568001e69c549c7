rdmactl_library(manager.cpp packages.cpp table.cpp vma/facts.cpp vma/vma.cpp)
batch_by_folder()

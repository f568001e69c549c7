rdmactl_library(cabling.cpp enable.cpp links.cpp names.cpp page.cpp path.cpp rules.cpp scan.cpp
  slurm.cpp stored.cpp)

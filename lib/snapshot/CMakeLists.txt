rdmactl_library(baseline.cpp compare.cpp gather.cpp redact.cpp snapshot.cpp)

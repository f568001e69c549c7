rdmactl_library(admission.cpp boot.cpp control.cpp instance.cpp rules.cpp settings.cpp status.cpp)

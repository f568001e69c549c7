rdmactl_library(admission.cpp boot.cpp control.cpp instance.cpp partitions.cpp running.cpp starting.cpp rules.cpp settings.cpp status.cpp turn.cpp)

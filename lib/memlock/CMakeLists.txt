rdmactl_library(check.cpp drop_ins.cpp edit.cpp evidence.cpp limit.cpp logins.cpp pam.cpp
  process.cpp profile.cpp rules.cpp services.cpp units.cpp users.cpp)

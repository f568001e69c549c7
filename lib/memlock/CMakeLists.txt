rdmactl_library(check.cpp drop_ins.cpp edit.cpp limit.cpp limit_checker.cpp logins.cpp pam.cpp
  process.cpp profile.cpp rules.cpp services.cpp units.cpp users.cpp)

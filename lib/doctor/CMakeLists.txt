rdmactl_library(cause_line.cpp checklist.cpp context.cpp doctor.cpp healthcheck.cpp privilege.cpp
  service_process.cpp slurm.cpp)
# The CLI links only these.
set_source_files_properties(cause_line.cpp slurm.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

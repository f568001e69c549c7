rdmactl_library(checklist.cpp context.cpp doctor.cpp healthcheck.cpp slurm.cpp)
set_source_files_properties(slurm.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON) # the CLI links only this

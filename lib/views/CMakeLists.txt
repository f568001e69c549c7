set(vocabulary ${CMAKE_CURRENT_BINARY_DIR}/vocabulary.cpp)
set(script ${PROJECT_SOURCE_DIR}/cmake/Vocabulary.cmake)
file(GLOB_RECURSE sources ${PROJECT_SOURCE_DIR}/lib/*.[ch]pp)
set(codes ${RDMACTL_GENERATED}/codes_enum.inc)
add_custom_command(OUTPUT ${vocabulary} DEPENDS ${script} ${sources} ${codes} VERBATIM
  COMMAND ${CMAKE_COMMAND} -DLIB=${PROJECT_SOURCE_DIR}/lib -DCODES=${codes} -DOUTPUT=${vocabulary}
          -P ${script})

rdmactl_library(doctor/cause_line.cpp doctor/checklist.cpp doctor/context.cpp doctor/doctor.cpp
  doctor/healthcheck.cpp doctor/mend.cpp doctor/privilege.cpp doctor/service_process.cpp doctor/slurm.cpp
  doctor/traffic.cpp doctor/traffic_rows.cpp jobenv/jobenv.cpp jobenv/libraries.cpp metrics/metrics.cpp metrics/textfile.cpp
  snapshot/baseline.cpp snapshot/migrate.cpp snapshot/redact.cpp snapshot/redactor.cpp
  snapshot/scrambler.cpp snapshot/snapshot.cpp status/status.cpp usage/meter.cpp usage/rates.cpp usage/users.cpp
  ${vocabulary})
batch_by_folder()
# Of doctor/, the CLI links only the first three.
set_source_files_properties(doctor/cause_line.cpp doctor/mend.cpp doctor/slurm.cpp ${vocabulary}
  PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

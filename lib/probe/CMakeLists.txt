rdmactl_library(client/client.cpp client/diagnosis.cpp client/driver.cpp client/fallback.cpp client/histogram.cpp
  client/interface_diagnosis.cpp client/interface_driver.cpp client/interface_plan.cpp client/ip_causes.cpp
  client/knock.cpp client/loss.cpp client/pairing.cpp client/run.cpp client/session.cpp client/traffic.cpp
  client/trial.cpp flows/dead_ends.cpp flows/driver.cpp flows/exchange.cpp flows/finding.cpp flows/locate.cpp flows/record.cpp
  flows/screen.cpp flows/tracer.cpp launch/account.cpp launch/launch.cpp local/evidence.cpp local/ports.cpp local/side.cpp
  protocol/icmp.cpp protocol/tcp.cpp protocol/trace.cpp protocol/wire.cpp responder/admission.cpp
  responder/flow_server.cpp responder/serve.cpp responder/session.cpp stock/stock.cpp verbs/endpoint.cpp verbs/cm.cpp
  verbs/flow_set.cpp verbs/link.cpp verbs/scheduling.cpp verbs/ticker.cpp)
# Before glibc 2.34, the timers are there.
target_link_libraries(probe PRIVATE rt)

# The timed loops.
set_source_files_properties(verbs/link.cpp client/histogram.cpp PROPERTIES COMPILE_OPTIONS -O2)

include(CheckCXXSourceCompiles)
set(CMAKE_REQUIRED_INCLUDES ${ibverbs_INCLUDE_DIRS})
check_cxx_source_compiles("
  #include <infiniband/verbs.h>
  int main() {
    return IBV_PARENT_DOMAIN_INIT_ATTR_ALLOW_CC_UNPROTECTED_ALLOC + sizeof &ibv_reg_buf_mr;
  }" RDMACTL_HAVE_CC_UNPROTECTED)
if(RDMACTL_HAVE_CC_UNPROTECTED)
  target_compile_definitions(probe PUBLIC RDMACTL_HAVE_CC_UNPROTECTED)
endif()

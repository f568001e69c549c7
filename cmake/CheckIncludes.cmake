# cmake -DLAYERS=A;B -DLIB=DIR -P CheckIncludes.cmake: fails if a file in A includes one in B.

cmake_minimum_required(VERSION 3.20)
foreach(layer ${LAYERS})
  list(APPEND allowed ${layer})
  file(GLOB_RECURSE files RELATIVE ${LIB} ${LIB}/${layer}/*.[ch]pp)
  foreach(file ${files})
    file(STRINGS ${LIB}/${file} includes REGEX "^#include \".*/")
    foreach(include ${includes})
      string(REGEX MATCH "\"([^/]*)" folder "${include}")
      if(NOT CMAKE_MATCH_1 IN_LIST allowed)
        message(SEND_ERROR "lib/${file} has ${include}, which points up. "
                           "See RDMACTL_LAYERS in CMakeLists.txt.")
      endif()
    endforeach()
  endforeach()
endforeach()

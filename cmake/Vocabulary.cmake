# cmake -DLIB=DIR -DCODES=FILE -DOUTPUT=FILE -P Vocabulary.cmake: writes the source of snapshot::vocabulary(), from
# the string literals and the enumerations under DIR, and from the enumeration of codes.

cmake_minimum_required(VERSION 3.20)
file(GLOB_RECURSE sources ${LIB}/*.[ch]pp)
foreach(source ${sources} ${CODES})
  file(READ ${source} text)
  # Escapes would stick to words, and the rest would upset CMake's lists.
  string(REGEX REPLACE "\\\\.|[][;]|#include [^\n]*" " " text "${text}")
  string(REGEX MATCHALL "\"[^\"\n]*\"|RDMACTL_ENUM\\([^)]*\\)" literals "${text}")
  string(TOLOWER "${literals}" literals)
  string(REGEX MATCHALL "[a-z]([a-z0-9_.-]*[a-z0-9])?" found "${literals}")
  list(APPEND words ${found})
endforeach()
list(REMOVE_DUPLICATES words)
list(SORT words)
list(JOIN words " " words)
file(CONFIGURE OUTPUT ${OUTPUT} @ONLY CONTENT [[
#include <string_view>

namespace rdmactl::snapshot {
std::string_view vocabulary() { return "@words@"; }
}
]])

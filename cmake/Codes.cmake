# Turns docs/findings.md, the one table of codes, into the enumeration and the rows that
# lib/base/codes.hpp includes, and into the page that `rdmactl explain` has compiled in.

set(RDMACTL_GENERATED ${PROJECT_BINARY_DIR}/generated)

function(generate_codes page)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page})
  file(READ ${page} text)
  file(CONFIGURE OUTPUT ${RDMACTL_GENERATED}/codes_page.inc CONTENT "R\"page(@text@)page\"\n" @ONLY)

  string(REGEX REPLACE "[][;]" "" text "${text}") # these would upset CMake's lists
  string(REPLACE "\n### " ";" entries "${text}")
  list(POP_FRONT entries)
  foreach(entry IN LISTS entries)
    string(REGEX MATCH "^[a-z_0-9]+" code "${entry}")
    if(NOT entry MATCHES "\n- Drains: (yes|no|undecided)\n")
      message(FATAL_ERROR "${page}: ${code} needs a line \"- Drains: yes\", \"no\" or \"undecided\".")
    endif()
    string(APPEND rows "{.drains = Drains::${CMAKE_MATCH_1}")
    if(entry MATCHES "\n- Check: ([^\n]+)")
      string(MAKE_C_IDENTIFIER "${CMAKE_MATCH_1}" check)
      string(TOLOWER ${check} check)
      string(APPEND rows ", .check = Check::${check}")
    endif()
    if(entry MATCHES "\n- Exit code: ([0-9]+)")
      string(APPEND rows ", .exit = Exit{${CMAKE_MATCH_1}}")
    endif()
    string(APPEND rows "},  // ${code}\n")
    list(APPEND codes ${code})
  endforeach()
  list(JOIN codes ", " codes)
  file(CONFIGURE OUTPUT ${RDMACTL_GENERATED}/codes_enum.inc CONTENT "RDMACTL_ENUM(Code, @codes@)\n" @ONLY)
  file(CONFIGURE OUTPUT ${RDMACTL_GENERATED}/codes_rows.inc CONTENT "@rows@" @ONLY)
endfunction()

generate_codes(${PROJECT_SOURCE_DIR}/docs/findings.md)

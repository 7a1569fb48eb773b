# The imported targets gdbext::handler and gdbext::tracer, each also with the suffix _static.
function(_gdbext_import name property value)
  if(TARGET gdbext::${name})
    return()
  endif()
  add_library(gdbext::${name} SHARED IMPORTED)
  set_target_properties(gdbext::${name} PROPERTIES
    IMPORTED_LOCATION "${_gdbext_package}/lib/libgdbext-${name}.so"
    IMPORTED_SONAME libgdbext-${name}.so)
  add_library(gdbext::${name}_static STATIC IMPORTED)
  set_target_properties(gdbext::${name}_static PROPERTIES
    IMPORTED_LOCATION "${_gdbext_package}/lib/libgdbext-${name}.a"
    INTERFACE_LINK_LIBRARIES "-pthread;${CMAKE_DL_LIBS};rt")
  set_target_properties(gdbext::${name} gdbext::${name}_static PROPERTIES ${property} "${value}")
endfunction()

get_filename_component(_gdbext_package "${CMAKE_CURRENT_LIST_DIR}/.." ABSOLUTE)
_gdbext_import(handler INTERFACE_INCLUDE_DIRECTORIES "${_gdbext_package}/include")
_gdbext_import(tracer INTERFACE_COMPILE_OPTIONS "$<$<COMPILE_LANGUAGE:C,CXX>:-finstrument-functions>")
unset(_gdbext_package)

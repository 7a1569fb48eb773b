# A target that links gdbext::handler or gdbext::handler_static can include <gdbext/handler.h> and
# call gdbext_handler_install.
if(NOT TARGET gdbext::handler)
  get_filename_component(_gdbext_package "${CMAKE_CURRENT_LIST_DIR}/.." ABSOLUTE)
  add_library(gdbext::handler SHARED IMPORTED)
  set_target_properties(gdbext::handler PROPERTIES
    IMPORTED_LOCATION "${_gdbext_package}/lib/libgdbext-handler.so"
    IMPORTED_SONAME libgdbext-handler.so)
  add_library(gdbext::handler_static STATIC IMPORTED)
  set_target_properties(gdbext::handler_static PROPERTIES
    IMPORTED_LOCATION "${_gdbext_package}/lib/libgdbext-handler.a"
    INTERFACE_LINK_LIBRARIES "-pthread;${CMAKE_DL_LIBS}")
  set_target_properties(gdbext::handler gdbext::handler_static PROPERTIES
    INTERFACE_INCLUDE_DIRECTORIES "${_gdbext_package}/include")
  unset(_gdbext_package)
endif()

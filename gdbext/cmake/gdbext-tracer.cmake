# A target that links gdbext::tracer or gdbext::tracer_static has its functions instrumented, and
# records its calls.
if(NOT TARGET gdbext::tracer)
  get_filename_component(_gdbext_lib "${CMAKE_CURRENT_LIST_DIR}/../lib" ABSOLUTE)
  add_library(gdbext::tracer SHARED IMPORTED)
  set_target_properties(gdbext::tracer PROPERTIES
    IMPORTED_LOCATION "${_gdbext_lib}/libgdbext-tracer.so"
    IMPORTED_SONAME libgdbext-tracer.so)
  add_library(gdbext::tracer_static STATIC IMPORTED)
  set_target_properties(gdbext::tracer_static PROPERTIES
    IMPORTED_LOCATION "${_gdbext_lib}/libgdbext-tracer.a"
    INTERFACE_LINK_LIBRARIES "-pthread;${CMAKE_DL_LIBS}")
  set_target_properties(gdbext::tracer gdbext::tracer_static PROPERTIES
    INTERFACE_COMPILE_OPTIONS "$<$<COMPILE_LANGUAGE:C,CXX>:-finstrument-functions>")
  unset(_gdbext_lib)
endif()

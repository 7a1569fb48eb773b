# find_package(gdbext), with -Dgdbext_DIR="$(gdbext path cmake)". Each gdbext-*.cmake is one feature.
file(GLOB _gdbext_features "${CMAKE_CURRENT_LIST_DIR}/gdbext-*.cmake")
foreach(_gdbext_feature IN LISTS _gdbext_features)
  include("${_gdbext_feature}")
endforeach()
unset(_gdbext_feature)
unset(_gdbext_features)

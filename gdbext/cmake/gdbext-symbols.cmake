# gdbext_symbols(TARGET... [STORE folder-or-url] [LABELS label...] [SOURCES])
#
# Gives the targets debug information and a build ID. Installing any configuration but Debug then
# publishes their symbols and strips the installed files.

function(gdbext_symbols)
  if(CMAKE_VERSION VERSION_LESS 3.21)
    message(FATAL_ERROR "gdbext_symbols needs CMake 3.21 or later; this is ${CMAKE_VERSION}")
  endif()
  cmake_parse_arguments(PARSE_ARGV 0 arg "SOURCES" "STORE" "LABELS")
  if(NOT arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "gdbext_symbols was given no target; name them before the options")
  endif()
  # This file is in PREFIX/lib/pythonX.Y/site-packages/gdbext/cmake.
  get_filename_component(prefix "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../../../../.." ABSOLUTE)
  find_program(GDBEXT_EXECUTABLE gdbext HINTS "${prefix}/bin" NO_CMAKE_FIND_ROOT_PATH REQUIRED)

  if(NOT DEFINED arg_STORE)
    set(arg_STORE "${GDBEXT_STORE}")
  endif()
  if(NOT arg_STORE STREQUAL "" AND NOT arg_STORE MATCHES "://")
    get_filename_component(arg_STORE "${arg_STORE}" ABSOLUTE BASE_DIR "${CMAKE_BINARY_DIR}")
  endif()
  list(TRANSFORM arg_LABELS PREPEND "--label=" OUTPUT_VARIABLE options)
  list(APPEND options "--look-in=${CMAKE_BINARY_DIR}" "--fail-on=incomplete")
  if(arg_SOURCES)
    list(APPEND options --sources
         "--source-root=${CMAKE_SOURCE_DIR}" "--source-root=${CMAKE_BINARY_DIR}")
  endif()

  foreach(target IN LISTS arg_UNPARSED_ARGUMENTS)
    target_compile_options(${target} PRIVATE -g)
    get_target_property(type ${target} TYPE)
    if(NOT type MATCHES "^(EXECUTABLE|SHARED_LIBRARY|MODULE_LIBRARY)$")
      continue()
    endif()
    target_link_options(${target} PRIVATE -g)
    # Among the libraries, which every version of CMake puts after the project's own flags.
    set_property(TARGET ${target} APPEND PROPERTY LINK_LIBRARIES "-Wl,--build-id=sha1")
    # install(CODE) expands generator expressions only under a policy that is the project's to set.
    set(name_file "${CMAKE_BINARY_DIR}/CMakeFiles/gdbext/${target}")
    file(GENERATE OUTPUT "${name_file}.$<UPPER_CASE:$<CONFIG>>"
         CONTENT "$<TARGET_FILE_NAME:${target}>")
    set(code "
      include([==[${CMAKE_CURRENT_FUNCTION_LIST_DIR}/install-symbols.cmake]==])
      _gdbext_install_symbols([==[${GDBEXT_EXECUTABLE}]==] [==[${name_file}]==]
                              [==[${arg_STORE}]==] [==[${options}]==])")
    # The rule must follow install(TARGETS), which may come later, here or in a parent folder.
    set(folders "${CMAKE_CURRENT_SOURCE_DIR}" "${CMAKE_SOURCE_DIR}")
    list(REMOVE_DUPLICATES folders)
    foreach(folder IN LISTS folders)
      cmake_language(EVAL CODE "cmake_language(DEFER DIRECTORY [===[${folder}]===]
                                CALL install CODE [===[${code}]===] ALL_COMPONENTS)")
    endforeach()
  endforeach()
endfunction()

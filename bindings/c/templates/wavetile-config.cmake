if(NOT TARGET wavetile::wavetile)
  get_filename_component(_wavetile_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
  add_library(wavetile::wavetile SHARED IMPORTED)
  set_target_properties(wavetile::wavetile PROPERTIES
    IMPORTED_LOCATION "${_wavetile_prefix}/lib/libwavetile.so.@VERSION@"
    IMPORTED_SONAME "libwavetile.so.@MAJOR@"
    INTERFACE_INCLUDE_DIRECTORIES "${_wavetile_prefix}/include")
  unset(_wavetile_prefix)
endif()

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# The other libraries stay where the build found them. The build has the same search path as the installation, because
# CMake would otherwise pad it with empty entries, which mean the working folder.
set_target_properties(vit vit-run vit_library PROPERTIES INSTALL_RPATH "$ORIGIN;$ORIGIN/../${CMAKE_INSTALL_LIBDIR}"
                                                         INSTALL_RPATH_USE_LINK_PATH ON BUILD_WITH_INSTALL_RPATH ON)

# A program built with an older compiler must link to the C++ runtime that libvit was built against.
find_library(VIT_CXX_RUNTIME stdc++ NO_CMAKE_SYSTEM_PATH NO_SYSTEM_ENVIRONMENT_PATH)
if(VIT_CXX_RUNTIME)
  target_link_libraries(vit_library INTERFACE $<INSTALL_INTERFACE:${VIT_CXX_RUNTIME}>)
endif()

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/vit)
# What the component `training` leaves is all that running a model takes.
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME running)
install(TARGETS vit COMPONENT training)
install(TARGETS vit-run)
install(TARGETS vit_library EXPORT vit)
install(DIRECTORY include/vit TYPE INCLUDE)
install(EXPORT vit NAMESPACE vit:: FILE vitConfig.cmake DESTINATION ${package_folder})
write_basic_package_version_file(vitConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/vitConfigVersion.cmake DESTINATION ${package_folder})
# The program has its own copy of the recipes; these are to read.
install(DIRECTORY configs docs DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(FILES README.md CHANGELOG.md LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR})

cmake_minimum_required(VERSION 4.4)
project(vit_python LANGUAGES CXX)

if(NOT VIT_RUNTIME)
  message(FATAL_ERROR "Build the wheel with scripts/package, which gathers the libraries that it carries")
endif()
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
find_package(nanobind CONFIG REQUIRED)

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
# Debian's Python keeps one of its headers among the system's, which the compiler has its own of.
add_compile_options(-idirafter /usr/include)
nanobind_add_module(_native STABLE_ABI bindings.cpp)
target_include_directories(_native PRIVATE ${VIT_RUNTIME}/include)
target_compile_options(_native PRIVATE -Wall -Wextra -Wno-missing-field-initializers)
file(GLOB libraries ${VIT_RUNTIME}/lib/vit-libvit.so* ${VIT_RUNTIME}/lib/vit-libstdc++.so* ${VIT_RUNTIME}/lib/vit-libgcc_s.so*)
target_link_libraries(_native PRIVATE ${libraries})
target_link_options(_native PRIVATE LINKER:--as-needed)
# The compiler adds its own folder to the search path, whatever CMake is told.
set(CMAKE_SKIP_RPATH ON)
add_custom_command(TARGET _native POST_BUILD VERBATIM
                   COMMAND ${VIT_PATCHELF} --force-rpath --set-rpath $ORIGIN/lib $<TARGET_FILE:_native>)

install(TARGETS _native LIBRARY DESTINATION vit)
install(DIRECTORY ${VIT_RUNTIME}/lib ${VIT_RUNTIME}/share/doc/vit/licences DESTINATION vit)
install(FILES ${VIT_RUNTIME}/share/doc/vit/LICENSE DESTINATION vit)

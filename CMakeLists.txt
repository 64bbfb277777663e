cmake_minimum_required(VERSION 3.25)
project(vit VERSION 0.1.0 LANGUAGES C CXX)

option(VIT_TESTS "Build the tests" ON)
option(VIT_WERROR "Treat warnings as errors" OFF)
option(VIT_MPI "Train in several processes, if MPI is found" ON)
option(VIT_WEBP "Read WebP" ON)
option(VIT_TIFF "Read TIFF" ON)
option(VIT_HEIF "Read HEIC and AVIF" ON)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# The hot loops are in the kernels and the data layer, which ask for more.
set(CMAKE_CXX_FLAGS_RELEASE "-O1 -DNDEBUG")

include(cmake/dependencies.cmake)
include(cmake/embed.cmake)

add_library(vit_options INTERFACE)
target_include_directories(vit_options INTERFACE src include)
target_compile_options(vit_options INTERFACE -Wall -Wextra -Wshadow -Wno-missing-field-initializers -fno-semantic-interposition
                                             $<$<BOOL:${VIT_WERROR}>:-Werror>)
target_compile_definitions(vit_options INTERFACE VIT_VERSION="${PROJECT_VERSION}")
target_link_libraries(vit_options INTERFACE fmt::fmt nlohmann_json::nlohmann_json OpenMP::OpenMP_CXX)
target_link_options(vit_options INTERFACE LINKER:--as-needed)

# One library per folder of src/. TORCH layers share one precompiled header; FAST layers hold hot loops.
function(vit_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 layer "TORCH;FAST" "" "USES;PRIVATE")
  file(GLOB sources CONFIGURE_DEPENDS src/${name}/*.cpp)
  add_library(vit_${name} STATIC ${sources})
  set_property(GLOBAL APPEND PROPERTY VIT_LAYERS vit_${name})
  target_link_libraries(vit_${name} PUBLIC vit_options ${layer_USES} PRIVATE ${layer_PRIVATE})
  if(layer_TORCH)
    target_precompile_headers(vit_${name} REUSE_FROM vit_torch_header)
  endif()
  if(layer_FAST)
    target_compile_options(vit_${name} PRIVATE $<$<CONFIG:Release>:-O3>)
  endif()
endfunction()

file(CONFIGURE OUTPUT empty.cpp CONTENT "")
add_library(vit_torch_header OBJECT ${CMAKE_CURRENT_BINARY_DIR}/empty.cpp)
target_link_libraries(vit_torch_header PRIVATE vit_options vit_torch)
target_precompile_headers(vit_torch_header PRIVATE <ATen/ATen.h> <nlohmann/json.hpp> <fmt/ranges.h> <filesystem>)

vit_layer(base PRIVATE spdlog::spdlog base_libraries ${CMAKE_DL_LIBS})
vit_layer(config USES vit_base PRIVATE yaml-cpp::yaml-cpp)
vit_layer(kernels FAST USES vit_base PRIVATE DNNL::dnnl hwy::hwy)
vit_layer(ops TORCH USES vit_kernels vit_torch)
vit_layer(model TORCH USES vit_ops)
vit_layer(data FAST USES vit_base PRIVATE vit_torch archive_libraries image_libraries stb)
vit_layer(checkpoint TORCH USES vit_model vit_data vit_config PRIVATE hub_libraries)
vit_layer(engine TORCH USES vit_checkpoint)
vit_layer(report TORCH USES vit_engine PRIVATE pantor::inja hub_libraries)
vit_layer(api TORCH USES vit_base PRIVATE vit_report vit_engine)

get_property(layers GLOBAL PROPERTY VIT_LAYERS)
add_library(vit_library SHARED ${CMAKE_CURRENT_BINARY_DIR}/empty.cpp)
add_library(vit::vit ALIAS vit_library)
set_target_properties(vit_library PROPERTIES OUTPUT_NAME vit EXPORT_NAME vit VERSION ${PROJECT_VERSION}
                                             SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
target_link_libraries(vit_library PRIVATE ${layers})
list(JOIN layers , layers)
set_property(TARGET vit_library PROPERTY LINK_LIBRARY_OVERRIDE WHOLE_ARCHIVE,${layers})
target_link_options(vit_library PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map
                                        LINKER:-Bsymbolic-functions)
target_include_directories(vit_library INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                                 $<INSTALL_INTERFACE:include>)
target_compile_features(vit_library INTERFACE cxx_std_17)

file(GLOB cli_sources CONFIGURE_DEPENDS src/cli/*.cpp)
add_executable(vit ${cli_sources})
target_link_libraries(vit PRIVATE vit::vit vit_options CLI11::CLI11 indicators::indicators)

# Loaded only by runs that span several processes.
function(vit_module name)
  add_library(vit_${name} MODULE src/modules/${name}.cpp)
  target_include_directories(vit_${name} PRIVATE src)
  target_link_libraries(vit_${name} PRIVATE ${ARGN})
  set_target_properties(vit_${name} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  add_dependencies(vit vit_${name})
  install(TARGETS vit_${name} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
endfunction()

include(cmake/install.cmake)
if(MPI_C_FOUND)
  vit_module(mpi MPI::MPI_C)
  target_compile_definitions(vit_mpi PRIVATE MPICH_SKIP_MPICXX OMPI_SKIP_MPICXX)
  if(TARGET nccl_libraries)
    vit_module(nccl nccl_libraries)
  endif()
endif()

add_executable(classify EXCLUDE_FROM_ALL examples/classify/classify.cpp)
target_link_libraries(classify PRIVATE vit::vit)

add_executable(draw_vehicles EXCLUDE_FROM_ALL tools/draw_vehicles.cpp)
target_link_libraries(draw_vehicles PRIVATE vit_base stb)

add_executable(decode_image EXCLUDE_FROM_ALL tools/decode_image.cpp)
target_link_libraries(decode_image PRIVATE vit::vit vit_options)

add_executable(measure_peak EXCLUDE_FROM_ALL bench/measure_peak.cpp)
target_link_libraries(measure_peak PRIVATE vit_kernels)

foreach(page frame report audit)
  vit_embed_text(vit_report src/report/${page}.html)
endforeach()
target_sources(vit_config PRIVATE ${recipes_source})
foreach(format WEBP TIFF HEIF)
  string(TOLOWER ${format} library)
  target_compile_definitions(vit_data PRIVATE VIT_${format}=$<BOOL:${VIT_${format}}>)
  target_link_libraries(vit_data PRIVATE $<TARGET_NAME_IF_EXISTS:${library}_libraries>)
endforeach()
# Instruction sets that would add compile time and no speed.
target_compile_definitions(vit_kernels PRIVATE "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_AVX3_DL|HWY_AVX3_SPR|HWY_AVX10_2)")

if(VIT_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

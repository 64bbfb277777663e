find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

# The kernels alone, with no LibTorch.
file(GLOB kernel_test_sources CONFIGURE_DEPENDS kernels/*.cpp)
add_executable(kernel_tests ${kernel_test_sources})
target_include_directories(kernel_tests PRIVATE .)
target_link_libraries(kernel_tests PRIVATE vit_kernels vit_hwy GTest::gmock GTest::gtest_main)
add_test(NAME Kernels COMMAND kernel_tests)
if(NOT VIT_ENGINE)
  return()
endif()

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *.cpp)
list(FILTER test_sources EXCLUDE REGEX "/tests/(fuzz|kernels)/")
add_executable(vit_tests ${test_sources})
target_include_directories(vit_tests PRIVATE .)
target_link_libraries(vit_tests PRIVATE vit::vit vit_flows image_libraries archive_libraries hub_libraries
                                        GTest::gmock GTest::gtest_main)
target_compile_definitions(vit_tests PRIVATE VIT_PROGRAM="$<TARGET_FILE:vit>" VIT_SOURCE="${PROJECT_SOURCE_DIR}")
target_compile_definitions(vit_tests PRIVATE VIT_MPIEXEC="$<$<TARGET_EXISTS:vit_mpi>:${MPIEXEC_EXECUTABLE}>")
target_compile_definitions(vit_tests PRIVATE VIT_SENTENCEPIECE=$<BOOL:${VIT_SENTENCEPIECE}>)
target_compile_options(vit_tests PRIVATE -O0)
target_precompile_headers(vit_tests PRIVATE <ATen/ATen.h> <gmock/gmock.h> <nlohmann/json.hpp> <fmt/ranges.h> <filesystem>)
add_dependencies(vit_tests vit kernel_tests)
# The tests have their own copy of the layers, which looks for modules beside itself.
file(CREATE_LINK ../libvit_sentencepiece.so ${CMAKE_CURRENT_BINARY_DIR}/libvit_sentencepiece.so SYMBOLIC)

# scripts/sanitize builds these; here they only get their flags, for clang-tidy.
add_library(vit_fuzz OBJECT EXCLUDE_FROM_ALL fuzz/loader.cpp fuzz/parsers.cpp)
target_link_libraries(vit_fuzz PRIVATE vit_options)

# Loading LibTorch takes far longer than one of these cases, so they share a process.
set(many_small_cases "Ragged/*:Formats/*:All/*:Tutorials/*")
gtest_discover_tests(vit_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 TEST_FILTER -${many_small_cases})
add_test(NAME ParameterizedSuites COMMAND vit_tests --gtest_filter=${many_small_cases})

# Again on the instruction sets of older processors.
foreach(isa AVX2 SSE41)
  add_test(NAME TunedOpsHeldTo${isa} COMMAND vit_tests --gtest_filter=*TunedOps*fp32*:*Golden*:Isa.*:Int8.*)
  add_test(NAME KernelsHeldTo${isa} COMMAND kernel_tests)
  set_tests_properties(TunedOpsHeldTo${isa} KernelsHeldTo${isa} PROPERTIES ENVIRONMENT ONEDNN_MAX_CPU_ISA=${isa})
endforeach()

add_test(NAME TheExampleBuildsAgainstAnInstalledVit
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/api/installed.sh ${PROJECT_BINARY_DIR} ${CMAKE_COMMAND} ${CMAKE_CXX_COMPILER}
                 ${CMAKE_GENERATOR} ${CMAKE_MAKE_PROGRAM} ${CMAKE_NM})

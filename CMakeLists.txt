cmake_minimum_required(VERSION 3.21)
project(batcher LANGUAGES C)

option(BATCHER_CHECKED "Turn on Cython's bounds, None and initialisation checks" OFF)
option(BATCHER_WERROR "Treat compiler warnings as errors" OFF)
set(BATCHER_SANITIZE "" CACHE STRING "The value of -fsanitize=, such as address,undefined")

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module NumPy)
find_package(Threads REQUIRED)

if(BATCHER_CHECKED)
  set(checks True)
else()
  set(checks False)
endif()

set(core_c "${CMAKE_CURRENT_BINARY_DIR}/_core.c")
add_custom_command(
  OUTPUT "${core_c}"
  COMMAND Python::Interpreter -m cython -3 -M --module-name batcher._core
          $<$<BOOL:${BATCHER_WERROR}>:-Werror>
          -X boundscheck=${checks},initializedcheck=${checks},nonecheck=${checks}
          -X wraparound=False,cdivision=True,auto_pickle=False,autotestdict=False
          -X freethreading_compatible=True
          "${CMAKE_CURRENT_SOURCE_DIR}/src/_core.pyx" -o "${core_c}"
  DEPENDS src/_core.pyx
  DEPFILE "${core_c}.dep"
  COMMAND_EXPAND_LISTS
  VERBATIM)

python_add_library(_core MODULE "${core_c}" WITH_SOABI)
target_include_directories(_core PRIVATE src/kernels/system)
target_link_libraries(_core PRIVATE Python::NumPy Threads::Threads)
target_compile_definitions(_core PRIVATE
  NPY_NO_DEPRECATED_API=NPY_1_22_API_VERSION NPY_TARGET_VERSION=NPY_1_22_API_VERSION)
# A fused multiply-add rounds once where numpy rounds twice, so contraction stays off.
target_compile_options(_core PRIVATE
  -Wall -ffp-contract=off $<$<BOOL:${BATCHER_WERROR}>:-Werror>)
if(BATCHER_SANITIZE)
  target_compile_options(_core PRIVATE
    -fsanitize=${BATCHER_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -g -O1)
endif()

install(TARGETS _core DESTINATION batcher)

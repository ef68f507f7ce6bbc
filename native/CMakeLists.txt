# Run through scripts/build-native, which has cmake-js name Node's headers.
cmake_minimum_required(VERSION 3.19)
project(ringlock CXX)

option(RINGLOCK_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
set(RINGLOCK_HDL ${CMAKE_CURRENT_SOURCE_DIR}/../hdl CACHE PATH "The RTL for the rtl back end")

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(warnings -Wall -Wextra -Wconversion -Wshadow -Werror)

if(RINGLOCK_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer -O1 -g1)
  add_link_options(-fsanitize=address,undefined)
endif()

add_library(common OBJECT src/mapped_bus.cpp src/model.cpp)
target_include_directories(common PUBLIC src)
target_compile_options(common PUBLIC ${warnings})

add_executable(ringlock-stand-in stand-in/main.cpp)
target_link_libraries(ringlock-stand-in PRIVATE common)

add_library(ringlock MODULE src/addon.cpp src/driver.cpp)
set_target_properties(ringlock PROPERTIES PREFIX "" SUFFIX .node LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR})
target_include_directories(ringlock SYSTEM PRIVATE ${CMAKE_JS_INC})
target_compile_definitions(ringlock PRIVATE NAPI_VERSION=8 NAPI_CPP_EXCEPTIONS)
target_link_libraries(ringlock PRIVATE common)

find_package(verilator QUIET HINTS $ENV{VERILATOR_ROOT})
if(verilator_FOUND)
  # Generated code is not held to our warnings, so it is a library of its own.
  add_library(verilated STATIC)
  verilate(verilated SOURCES ${RINGLOCK_HDL}/sim/ringlock_sim.sv INCLUDE_DIRS ${RINGLOCK_HDL}/rtl ${RINGLOCK_HDL}/sim
    PREFIX Vringlock_sim VERILATOR_ARGS -Wall -O3)
  get_target_property(verilated_headers verilated INTERFACE_INCLUDE_DIRECTORIES)
  target_include_directories(ringlock SYSTEM PRIVATE ${verilated_headers})
  target_include_directories(ringlock PRIVATE rtl)
  target_sources(ringlock PRIVATE rtl/rtl_bus.cpp)
  target_compile_definitions(ringlock PRIVATE RINGLOCK_RTL)
  target_link_libraries(ringlock PRIVATE verilated)
else()
  message(STATUS "Verilator is not installed, so the addon will lack the rtl back end")
endif()

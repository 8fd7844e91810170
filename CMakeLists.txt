# One static library of everything under src/, the program, and a program for each unit test.
# The Makefile drives this file; packagers can use it directly.
cmake_minimum_required(VERSION 3.18)
project(dredge VERSION 0.1.0 LANGUAGES C)

option(DREDGE_SANITIZE "Build with the address and undefined-behaviour sanitizers" OFF)
option(DREDGE_WERROR "Treat warnings as errors" OFF)
set(DUCKDB_DIR "" CACHE PATH "Folder that holds libduckdb and duckdb.h, or their lib/ and include/")

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_compile_definitions(_GNU_SOURCE DREDGE_VERSION="${PROJECT_VERSION}")
add_compile_options(-g -Wall -Wextra)
add_link_options(LINKER:--as-needed)
if(DREDGE_WERROR)
    add_compile_options(-Werror)
endif()
if(DREDGE_SANITIZE)
    add_compile_options(-O1 -fsanitize=address,undefined -fno-sanitize-recover=all
                        -fno-omit-frame-pointer)
    add_link_options(-fsanitize=address,undefined)
elseif(NOT CMAKE_BUILD_TYPE)
    add_compile_options(-O2 -fstack-protector-strong)
endif()

find_program(CCACHE ccache)
if(CCACHE)
    set(CMAKE_C_COMPILER_LAUNCHER ${CCACHE})
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(LIBRARIES REQUIRED IMPORTED_TARGET
                  sqlite3 libpq libcrypto jansson zlib libcurl expat yaml-0.1 libmicrohttpd)
find_library(ROARING roaring REQUIRED)

# Searched for on every configure, so that a new DUCKDB_DIR takes effect. The header may come from
# set-up when DUCKDB_DIR holds only a library: DuckDB's C API is stable.
unset(DUCKDB_LIBRARY CACHE)
unset(DUCKDB_INCLUDE CACHE)
get_filename_component(SET_UP_DUCKDB .deps/duckdb REALPATH)
if(DUCKDB_DIR)
    find_library(DUCKDB_LIBRARY duckdb PATHS ${DUCKDB_DIR} PATH_SUFFIXES lib NO_DEFAULT_PATH REQUIRED)
else()
    find_library(DUCKDB_LIBRARY duckdb HINTS ${SET_UP_DUCKDB} REQUIRED)
endif()
find_path(DUCKDB_INCLUDE duckdb.h HINTS ${DUCKDB_DIR} ${SET_UP_DUCKDB} PATH_SUFFIXES include REQUIRED)

file(GLOB SOURCES CONFIGURE_DEPENDS src/*/*.c)
list(FILTER SOURCES EXCLUDE REGEX "src/cli/main\\.c$")
add_library(dredge_core STATIC ${SOURCES})
target_include_directories(dredge_core PUBLIC src)
target_include_directories(dredge_core SYSTEM PUBLIC ${DUCKDB_INCLUDE})
target_link_libraries(dredge_core PUBLIC ${DUCKDB_LIBRARY} PkgConfig::LIBRARIES ${ROARING}
                                         Threads::Threads m)

add_executable(dredge src/cli/main.c)
target_link_libraries(dredge PRIVATE dredge_core)
include(packaging/install.cmake)

# The same program for tests, with its calls on the catalog and the store wrapped.
add_executable(dredge-faulty EXCLUDE_FROM_ALL src/cli/main.c tests/faults/calls.c tests/faults/fault.c)
target_link_libraries(dredge-faulty PRIVATE dredge_core)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS tests/faults/calls.c)
file(STRINGS tests/faults/calls.c WRAPPED REGEX "^WRAP")
list(TRANSFORM WRAPPED REPLACE "^WRAP.([a-z_]+).*" "LINKER:--wrap=\\1")
target_link_options(dredge-faulty PRIVATE ${WRAPPED})

pkg_check_modules(CMOCKA IMPORTED_TARGET cmocka)
if(CMOCKA_FOUND)
    enable_testing()
    add_custom_target(unit_tests)
    file(GLOB UNIT_TESTS CONFIGURE_DEPENDS tests/unit/test_*.c)
    foreach(source ${UNIT_TESTS})
        get_filename_component(name ${source} NAME_WE)
        add_executable(${name} EXCLUDE_FROM_ALL ${source})
        target_link_libraries(${name} PRIVATE dredge_core PkgConfig::CMOCKA)
        add_dependencies(unit_tests ${name})
        add_test(NAME ${name} COMMAND ${name})
    endforeach()
endif()

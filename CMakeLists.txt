# One static library of everything under src/, the program, and a program for each unit test.
# The Makefile drives this file; packagers can use it directly.
cmake_minimum_required(VERSION 3.18)
project(dredge VERSION 0.1.0 LANGUAGES C)

option(DREDGE_SANITIZE "Build with the address and undefined-behaviour sanitizers" OFF)
option(DREDGE_SANITIZE_THREADS "Build with the thread sanitizer" OFF)
option(DREDGE_POSIX "Use the POSIX side of src/os on Linux too" OFF)
option(DREDGE_WERROR "Treat warnings as errors" OFF)
set(DUCKDB_DIR "" CACHE PATH "Folder with libduckdb 1.5 and duckdb.h, or their lib/ and include/")
set(DUCKDB2_DIR "" CACHE PATH "Folder with libduckdb 2.0, or its lib/")

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_compile_definitions(_GNU_SOURCE DREDGE_VERSION="${PROJECT_VERSION}")
add_compile_options(-g -Wall -Wextra)
if(NOT APPLE)
    add_link_options(LINKER:--as-needed)
endif()
if(DREDGE_WERROR)
    add_compile_options(-Werror)
endif()
if(DREDGE_SANITIZE)
    add_compile_options(-O1 -fsanitize=address,undefined -fno-sanitize-recover=all
                        -fno-omit-frame-pointer)
    # ASan calls dlopen for the program, and so sees an RPATH of the program's but no RUNPATH.
    add_link_options(-fsanitize=address,undefined LINKER:--disable-new-dtags)
elseif(DREDGE_SANITIZE_THREADS)
    add_compile_options(-g1 -fsanitize=thread)
    add_link_options(-fsanitize=thread LINKER:--disable-new-dtags)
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
                  sqlite3 libpq libcrypto jansson zlib libcurl expat yaml-0.1 libmicrohttpd
                  snappy libzstd liblz4)
find_library(ROARING roaring REQUIRED)

# Searched for on every configure, so that a new folder takes effect. dredge loads the libraries by
# the names of these links, at need. One header serves both: DuckDB's C API is stable.
get_filename_component(SET_UP_DUCKDB .deps/duckdb REALPATH)
set(CMAKE_BUILD_RPATH ${CMAKE_BINARY_DIR}/duckdb)
file(MAKE_DIRECTORY ${CMAKE_BUILD_RPATH})
function(carry_duckdb release named set_up)
    if(NOT named)
        set(named ${set_up})
    endif()
    unset(DUCKDB_LIBRARY CACHE)
    find_library(DUCKDB_LIBRARY duckdb PATHS ${named} PATH_SUFFIXES lib NO_DEFAULT_PATH REQUIRED)
    get_filename_component(library ${DUCKDB_LIBRARY} REALPATH)
    set(name libduckdb-${release}${CMAKE_SHARED_LIBRARY_SUFFIX})
    file(CREATE_LINK ${library} ${CMAKE_BUILD_RPATH}/${name} SYMBOLIC)
    install(FILES ${library} DESTINATION lib/dredge RENAME ${name})
endfunction()
carry_duckdb(1.5 "${DUCKDB_DIR}" ${SET_UP_DUCKDB})
carry_duckdb(2.0 "${DUCKDB2_DIR}" ${SET_UP_DUCKDB}/2.0)
unset(DUCKDB_INCLUDE CACHE)
find_path(DUCKDB_INCLUDE duckdb.h HINTS ${DUCKDB_DIR} ${SET_UP_DUCKDB} PATH_SUFFIXES include REQUIRED)

file(GLOB_RECURSE SOURCES CONFIGURE_DEPENDS src/*.c)
list(FILTER SOURCES EXCLUDE REGEX "src/cli/main\\.c$")
if(DREDGE_POSIX OR NOT CMAKE_SYSTEM_NAME STREQUAL Linux)
    list(FILTER SOURCES EXCLUDE REGEX "src/os/linux/[^/]*$")
else()
    list(FILTER SOURCES EXCLUDE REGEX "src/os/posix/[^/]*$")
endif()
add_library(dredge_core STATIC ${SOURCES})
target_include_directories(dredge_core PUBLIC src)
target_include_directories(dredge_core SYSTEM PUBLIC ${DUCKDB_INCLUDE})
target_link_libraries(dredge_core PUBLIC PkgConfig::LIBRARIES ${ROARING} Threads::Threads
                                         ${CMAKE_DL_LIBS} m)

add_executable(dredge src/cli/main.c)
target_link_libraries(dredge PRIVATE dredge_core)
include(packaging/install.cmake)

# The POSIX side beside the usual program. Its objects come first, so the library's side stays out.
file(GLOB POSIX_SIDE CONFIGURE_DEPENDS src/os/posix/*.c)
add_executable(dredge-posix EXCLUDE_FROM_ALL src/cli/main.c ${POSIX_SIDE})
target_link_libraries(dredge-posix PRIVATE dredge_core)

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
    target_compile_definitions(test_join PRIVATE PROJECT_FOLDER="${CMAKE_SOURCE_DIR}")
endif()

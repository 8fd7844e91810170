# What `cmake --install` puts under the prefix. `make uninstall` names the same paths.
# The layout is fixed, so that an installed tree can be moved as a whole.

# CMakeLists.txt puts the DuckDB libraries there.
set_target_properties(dredge PROPERTIES INSTALL_RPATH "$ORIGIN/../lib/dredge")
install(TARGETS dredge DESTINATION bin)
install(DIRECTORY python DESTINATION share/dredge PATTERN __pycache__ EXCLUDE)

if(MANYLINUX) # set by the toolchain file of `make wheel`
    target_sources(dredge PRIVATE ${CMAKE_CURRENT_LIST_DIR}/wheel/system_paths.c)
    target_link_options(dredge PRIVATE LINKER:--wrap=curl_easy_init,--wrap=curl_easy_reset)
    target_link_libraries(dredge PRIVATE rt)
endif()

# Installs as `folder`/`name` what dredge prints when given the remaining arguments.
add_custom_target(installable ALL)
function(install_output folder name)
    add_custom_command(OUTPUT ${name}.out COMMAND dredge ${ARGN} > ${name}.out DEPENDS dredge)
    add_custom_target(print-${name} DEPENDS ${name}.out)
    add_dependencies(installable print-${name})
    install(FILES ${CMAKE_BINARY_DIR}/${name}.out DESTINATION ${folder} RENAME ${name})
endfunction()
install_output(share/man/man1 dredge.1 manual)
install_output(share/bash-completion/completions dredge completion bash)
install_output(share/zsh/site-functions _dredge completion zsh)
install_output(share/fish/vendor_completions.d dredge.fish completion fish)

# Laid out as in the source, so that the links between pages hold.
install(FILES README.md CHANGELOG.md CONTRIBUTING.md LICENSE packaging/LICENSE.duckdb
              packaging/NOTICE.duckdb
        DESTINATION share/doc/dredge)
install(DIRECTORY docs examples integrations packaging DESTINATION share/doc/dredge OPTIONAL
        REGEX "/(__[a-z]+__|\\.tmp|\\.venv|lake|runs|landing/[^./][^/]*)$" EXCLUDE
        PATTERN install.cmake EXCLUDE REGEX "/packaging/(wheel|[A-Z]+\\.duckdb)$" EXCLUDE)

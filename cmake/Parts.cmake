# fusescope_part(<target> FOLDER <folder> [USES <parts...>] [OUTSIDE <prefixes...>])
#
# Makes the files of one folder a static library. They may include the standard library, the folder
# itself, the parts that it USES and what those use, and headers that start with an OUTSIDE prefix. A
# conda environment keeps all libraries' headers in one folder, so include paths cannot enforce that;
# CheckIncludes.cmake does, as a step of the build.
function(fusescope_part target)
    cmake_parse_arguments(PART "" "FOLDER" "USES;OUTSIDE" ${ARGN})
    set(folder ${PROJECT_SOURCE_DIR}/${PART_FOLDER})
    file(GLOB files CONFIGURE_DEPENDS ${folder}/*.cpp ${folder}/*.h)

    set(folders ${PART_FOLDER}/)
    foreach(used IN LISTS PART_USES)
        get_target_property(inherited ${used} FUSESCOPE_FOLDERS)
        list(APPEND folders ${inherited})
    endforeach()
    list(REMOVE_DUPLICATES folders)

    set(stamp ${CMAKE_CURRENT_BINARY_DIR}/${target}.includes)
    add_custom_command(
        OUTPUT ${stamp}
        COMMAND ${CMAKE_COMMAND} "-DFILES=${files}" "-DALLOWED=${folders};fmt/;${PART_OUTSIDE}"
                -DSTAMP=${stamp} -P ${PROJECT_SOURCE_DIR}/cmake/CheckIncludes.cmake
        DEPENDS ${files}
        COMMENT "Checking what ${PART_FOLDER} includes"
        DEPENDS_EXPLICIT_ONLY VERBATIM)

    add_library(${target} STATIC ${files} ${stamp})
    set_target_properties(${target} PROPERTIES FUSESCOPE_FOLDERS "${folders}")
    target_include_directories(${target} PUBLIC ${PROJECT_SOURCE_DIR})
    target_link_libraries(${target} PUBLIC ${PART_USES})
endfunction()

# fusescope_program(<name> <part>): an executable whose main() is in that part.
function(fusescope_program name part)
    add_executable(${name} $<TARGET_OBJECTS:${part}>)
    target_link_libraries(${name} PRIVATE ${part})
endfunction()

# fusescope_embed(<target> <files> <name>): "embedded/<name>.h" gives the target the files of resources/
# that fit a pattern, one after another, as the text embedded::<name>.
function(fusescope_embed target pattern name)
    file(GLOB files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/resources/${pattern})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
    set(text "")
    foreach(file IN LISTS files)
        file(READ ${file} part)
        string(APPEND text "${part}")
    endforeach()
    file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/embedded/${name}.h @ONLY CONTENT
         "namespace fusescope::embedded {\nconstexpr const char* @name@ = R\"embedded(@text@)embedded\";\n}\n")
    target_include_directories(${target} PRIVATE ${PROJECT_BINARY_DIR}/generated)
endfunction()

# fusescope_describe(<file> SOURCES <folder> ARCHIVE <folder> [PROGRAMS, TOOLS, COMPILER <path>]): writes the
# Python package's _build.py, which _build.pyi explains.
function(fusescope_describe file)
    cmake_parse_arguments(AT "" "SOURCES;ARCHIVE;PROGRAMS;TOOLS;COMPILER" "" ${ARGN})
    file(CONFIGURE OUTPUT ${file} @ONLY CONTENT [[
VERSION = "@PROJECT_VERSION@"
TORCH_VERSION = "@FUSESCOPE_TORCH_VERSION@"
SOURCES = r"""@AT_SOURCES@"""
ARCHIVE = "@AT_ARCHIVE@/libfusescope_graph.a"
PROGRAMS = "@AT_PROGRAMS@"
TOOLS = r"""@AT_TOOLS@"""
COMPILER = r"""@AT_COMPILER@"""
]])
endfunction()

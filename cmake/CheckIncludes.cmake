# Fails if one of FILES includes a header that is not the system's and starts with none of ALLOWED.
list(FILTER ALLOWED EXCLUDE REGEX "^$")
list(FILTER FILES EXCLUDE REGEX "^$")
list(JOIN ALLOWED "|" allowed)
foreach(file IN LISTS FILES)
    file(STRINGS ${file} lines REGEX "^#include")
    foreach(line IN LISTS lines)
        if(NOT line MATCHES "^#include (<(sys/)?[a-z_]+(\\.h)?>|[<\"](${allowed}))")
            message(FATAL_ERROR "${file}: '${line}' is outside what this part may use (${allowed}). "
                                "See the table in docs/architecture.md.")
        endif()
    endforeach()
endforeach()
file(TOUCH ${STAMP})

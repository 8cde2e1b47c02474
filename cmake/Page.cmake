# The style and script of --report's page as C arrays, with the digests by which its
# Content-Security-Policy allows them.

function(kerf_base64 result hex)
    set(digits "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/")
    set(text "")
    string(REGEX MATCHALL "..." dozens_of_bits "${hex}00") # SHA-256 takes 43 digits and one =
    foreach(bits IN LISTS dozens_of_bits)
        foreach(shift IN ITEMS 6 0)
            math(EXPR index "0x${bits} >> ${shift} & 63")
            string(SUBSTRING ${digits} ${index} 1 digit)
            string(APPEND text ${digit})
        endforeach()
    endforeach()
    string(REGEX REPLACE ".$" "=" text ${text})
    set(${result} ${text} PARENT_SCOPE)
endfunction()

set(definitions "#include \"report/assets.h\"\n")
foreach(kind IN ITEMS css js)
    set(asset ${PROJECT_SOURCE_DIR}/src/report/page.${kind})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${asset})
    file(READ ${asset} text)
    string(REPLACE "\r" "" text "${text}") # as a browser does before it takes the digest
    string(SHA256 digest "${text}")
    kerf_base64(digest ${digest})
    string(HEX "${text}" bytes)
    string(REGEX REPLACE ".." "'\\\\x\\0'," bytes ${bytes})
    string(APPEND definitions
           "const kr_asset kr_page_${kind} = {(const char[]){${bytes} 0}, \"${digest}\"};\n")
endforeach()
file(CONFIGURE OUTPUT assets.c CONTENT "${definitions}" @ONLY)
target_sources(libkerf PRIVATE ${PROJECT_BINARY_DIR}/assets.c)

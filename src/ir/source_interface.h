/* What an app that runs the source relies on, beyond the names and types of the module's ports. A
 * target of the source's own format keeps it, so that the new file can take the old one's place. */
#ifndef KR_IR_SOURCE_INTERFACE_H
#define KR_IR_SOURCE_INTERFACE_H

#include "formats/appended_zip.h"
#include "ir/encoding.h"

typedef struct kr_source_port {
    const char *name;
    const char *alias; /* its name in the signature; or NULL */
    int place;         /* among the signature's entries */
    kr_dtype dtype;
    kr_shape shape; /* that it has until an app resizes it */
    kr_axes dynamic;
    kr_encoding encoding;
} kr_source_port;

typedef KR_LIST(kr_source_port) kr_source_ports;

/* What is true only of a model with the source's inputs and outputs. */
typedef struct kr_attachments {
    const kr_constant *description; /* the bytes of TFLITE_METADATA; or NULL */
    kr_appended_zip files;
} kr_attachments;

typedef struct kr_source_interface {
    const char *signature;           /* its key; or NULL */
    kr_names later_signatures;       /* that are to be entries too */
    bool shares_variables;           /* with other signatures, perhaps */
    kr_source_ports inputs, outputs; /* without the states */
    kr_attachments attachments;
    const char *precision; /* in which the source lets its runtime compute; or NULL */
} kr_source_interface;

/* The source's own port that has this name; or NULL. The one at `index` is tried first, since an
 * output may be listed twice. */
const kr_source_port *kr_source_port_at(const kr_module *module, bool is_output, int index,
                                        const char *name);

/* The encoding that the source declares for one of the module's ports, if it is of that dtype. */
kr_encoding kr_declared_encoding(const kr_module *module, bool is_output, int index);

#endif

/* page.css and page.js, which cmake/Page.cmake embeds. */
#ifndef KR_REPORT_ASSETS_H
#define KR_REPORT_ASSETS_H

typedef struct kr_asset {
    const char *text;
    const char *digest; /* SHA-256, in base 64 */
} kr_asset;

extern const kr_asset kr_page_css, kr_page_js;

#endif

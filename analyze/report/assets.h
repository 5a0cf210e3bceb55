/* The page's own files, which report.mk embeds. Each ends in a NUL. */
#ifndef HEADLIGHT_REPORT_ASSETS_H
#define HEADLIGHT_REPORT_ASSETS_H

extern const unsigned char asset_page_css[], asset_page_js[];
extern const unsigned char asset_explorer_html[], asset_explorer_js[];

#endif

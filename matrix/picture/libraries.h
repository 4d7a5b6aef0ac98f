// Cairo and Pango, which take longer to load than the rest of nerv.
#pragma once

#include <pango/pangocairo.h>

#include "core/library.h"

namespace nerv::picture {

struct Cairo {
    const SharedLibrary library{"libcairo.so.2"};
    NERV_IMPORT(cairo_create);
    NERV_IMPORT(cairo_destroy);
    NERV_IMPORT(cairo_fill);
    NERV_IMPORT(cairo_get_source);
    NERV_IMPORT(cairo_get_target);
    NERV_IMPORT(cairo_image_surface_create);
    NERV_IMPORT(cairo_image_surface_create_for_data);
    NERV_IMPORT(cairo_line_to);
    NERV_IMPORT(cairo_move_to);
    NERV_IMPORT(cairo_new_path);
    NERV_IMPORT(cairo_pattern_set_extend);
    NERV_IMPORT(cairo_pattern_set_filter);
    NERV_IMPORT(cairo_rectangle);
    NERV_IMPORT(cairo_restore);
    NERV_IMPORT(cairo_rotate);
    NERV_IMPORT(cairo_save);
    NERV_IMPORT(cairo_scale);
    NERV_IMPORT(cairo_set_line_cap);
    NERV_IMPORT(cairo_set_line_join);
    NERV_IMPORT(cairo_set_line_width);
    NERV_IMPORT(cairo_set_source_rgb);
    NERV_IMPORT(cairo_set_source_surface);
    NERV_IMPORT(cairo_status);
    NERV_IMPORT(cairo_status_to_string);
    NERV_IMPORT(cairo_stroke);
    NERV_IMPORT(cairo_surface_destroy);
    NERV_IMPORT(cairo_surface_write_to_png_stream);
    NERV_IMPORT(cairo_translate);
    NERV_IMPORT(cairo_font_options_create);
    NERV_IMPORT(cairo_font_options_destroy);
    NERV_IMPORT(cairo_font_options_set_antialias);
    NERV_IMPORT(cairo_font_options_set_hint_metrics);
    NERV_IMPORT(cairo_set_font_options);
};

struct Pango {
    /// It also leads to the libraries that it needs.
    const SharedLibrary library{"libpangocairo-1.0.so.0"};
    NERV_IMPORT(g_object_unref);
    NERV_IMPORT(pango_cairo_create_layout);
    NERV_IMPORT(pango_cairo_show_layout_line);
    NERV_IMPORT(pango_context_load_font);
    NERV_IMPORT(pango_context_set_round_glyph_positions);
    NERV_IMPORT(pango_font_description_free);
    NERV_IMPORT(pango_font_description_from_string);
    NERV_IMPORT(pango_font_description_set_absolute_size);
    NERV_IMPORT(pango_layout_get_context);
    NERV_IMPORT(pango_layout_get_line_readonly);
    NERV_IMPORT(pango_layout_get_size);
    NERV_IMPORT(pango_layout_set_font_description);
    NERV_IMPORT(pango_layout_set_text);
};

}  // namespace nerv::picture

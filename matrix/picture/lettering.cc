#include "picture/lettering.h"

#include <fontconfig/fontconfig.h>
#include <freetype/freetype.h>

#include <algorithm>
#include <cmath>
#include <memory>
#include <mutex>

#include "core/error.h"
#include "core/library.h"
#include "picture/characters.h"

#define NERV_IMPORT(library, name) decltype(::name)* const name = library.function<decltype(::name)>(#name)

namespace nerv::picture {
namespace {

// FreeType's units in a pixel.
constexpr double kPositionUnits = 64;
constexpr double kAdvanceUnits = 65536;

[[noreturn]] void fail_without_font(std::string_view reason) {
    fail("a PNG needs a font, and ", reason, "; install fontconfig and fonts-dejavu-core, or write SVG");
}

SharedLibrary font_library(const std::string& name) {
    try {
        return SharedLibrary(name);
    } catch (const Error& error) {
        fail_without_font(text("nerv ", error.what()));
    }
}

class Fonts {
public:
    Fonts() {
        const std::unique_ptr<FcPattern, void (*)(FcPattern*)> wanted(
            FcNameParse(reinterpret_cast<const FcChar8*>("DejaVu Sans,sans")), FcPatternDestroy);
        FcConfigSubstitute(nullptr, wanted.get(), FcMatchPattern);
        FcDefaultSubstitute(wanted.get());
        FcResult result{};
        const std::unique_ptr<FcFontSet, void (*)(FcFontSet*)> sorted(
            FcFontSort(nullptr, wanted.get(), FcTrue, nullptr, &result), FcFontSetDestroy);
        if (FT_Init_FreeType(&library_) != 0) fail("FreeType cannot start");
        for (int k = 0; sorted && k < sorted->nfont; ++k) add(sorted->fonts[k]);
        if (fonts_.empty()) fail_without_font("none is installed");
    }

    /// `shift` is the part of a pixel by which the glyph starts late. The result lasts until the next call.
    FT_GlyphSlot render(char32_t code, double size, double shift) {
        FT_Face face = face_for(code);
        FT_Vector offset{std::lround(shift * kPositionUnits), 0};
        FT_Set_Transform(face, nullptr, &offset);
        if (FT_Set_Pixel_Sizes(face, 0, std::lround(size)) != 0 ||
            FT_Load_Char(face, code, FT_LOAD_RENDER | FT_LOAD_NO_BITMAP | FT_LOAD_TARGET_LIGHT) != 0) {
            fail("FreeType cannot draw the character ", static_cast<Index>(code));
        }
        return face->glyph;
    }

private:
    struct Font {
        std::string path;
        int index;
        const FcCharSet* characters;
        FT_Face face = nullptr;
    };

    // Only outlines can be drawn at any size.
    void add(const FcPattern* pattern) {
        FcBool has_outlines = FcFalse;
        FcChar8* path = nullptr;
        FcCharSet* characters = nullptr;
        int index = 0;
        FcPatternGetBool(pattern, FC_OUTLINE, 0, &has_outlines);
        FcPatternGetString(pattern, FC_FILE, 0, &path);
        FcPatternGetCharSet(pattern, FC_CHARSET, 0, &characters);
        FcPatternGetInteger(pattern, FC_INDEX, 0, &index);
        if (has_outlines == FcFalse || path == nullptr || characters == nullptr) return;
        fonts_.push_back({reinterpret_cast<const char*>(path), index, FcCharSetCopy(characters)});
    }

    // For a character that no font has, the first one draws a box.
    FT_Face face_for(char32_t code) {
        const auto found = std::ranges::find_if(
            fonts_, [&](const Font& font) { return FcCharSetHasChar(font.characters, code) != 0; });
        Font& font = found != fonts_.end() ? *found : fonts_.front();
        if (font.face == nullptr && FT_New_Face(library_, font.path.c_str(), font.index, &font.face) != 0) {
            fail("cannot read the font ", font.path);
        }
        return font.face;
    }

    const SharedLibrary fontconfig_ = font_library("libfontconfig.so.1");
    NERV_IMPORT(fontconfig_, FcCharSetCopy);
    NERV_IMPORT(fontconfig_, FcCharSetHasChar);
    NERV_IMPORT(fontconfig_, FcConfigSubstitute);
    NERV_IMPORT(fontconfig_, FcDefaultSubstitute);
    NERV_IMPORT(fontconfig_, FcFontSetDestroy);
    NERV_IMPORT(fontconfig_, FcFontSort);
    NERV_IMPORT(fontconfig_, FcNameParse);
    NERV_IMPORT(fontconfig_, FcPatternDestroy);
    NERV_IMPORT(fontconfig_, FcPatternGetBool);
    NERV_IMPORT(fontconfig_, FcPatternGetCharSet);
    NERV_IMPORT(fontconfig_, FcPatternGetInteger);
    NERV_IMPORT(fontconfig_, FcPatternGetString);

    const SharedLibrary freetype_ = font_library("libfreetype.so.6");
    NERV_IMPORT(freetype_, FT_Init_FreeType);
    NERV_IMPORT(freetype_, FT_Load_Char);
    NERV_IMPORT(freetype_, FT_New_Face);
    NERV_IMPORT(freetype_, FT_Set_Pixel_Sizes);
    NERV_IMPORT(freetype_, FT_Set_Transform);

    FT_Library library_ = nullptr;
    std::vector<Font> fonts_;
};

// `start` counts pixels along the text from its anchor.
void draw_glyph(Canvas& canvas, const FT_GlyphSlotRec& glyph, Index start, const Lettering& lettering) {
    const Index x = std::lround(lettering.at.x);
    const Index y = std::lround(lettering.at.y);
    for (Index row = 0; row < glyph.bitmap.rows; ++row) {
        for (Index col = 0; col < glyph.bitmap.width; ++col) {
            const Index along = start + glyph.bitmap_left + col;
            const Index below = row - glyph.bitmap_top;
            const int coverage = glyph.bitmap.buffer[row * glyph.bitmap.pitch + col];
            if (lettering.turned) {
                canvas.blend(x + below, y - along - 1, lettering.colour, coverage);
            } else {
                canvas.blend(x + along, y + below, lettering.colour, coverage);
            }
        }
    }
}

}  // namespace

void draw_text(Canvas& canvas, std::string_view words, const Lettering& lettering) {
    static std::mutex mutex;
    const std::scoped_lock lock(mutex);
    static Fonts fonts;

    const std::vector<Character> all = characters(words);
    double length = 0;
    for (const Character& character : all) {
        length += fonts.render(character.code, lettering.size, 0)->linearHoriAdvance / kAdvanceUnits;
    }
    double pen = -lettering.anchor * length;
    for (const Character& character : all) {
        const double start = std::floor(pen);
        const FT_GlyphSlotRec& glyph = *fonts.render(character.code, lettering.size, pen - start);
        draw_glyph(canvas, glyph, static_cast<Index>(start), lettering);
        pen += glyph.linearHoriAdvance / kAdvanceUnits;
    }
}

}  // namespace nerv::picture

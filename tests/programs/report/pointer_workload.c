/* Runs real third-party code: stb_image_write encodes a picture, and stb_image decodes it. */
#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_WRITE_IMPLEMENTATION
#define STBI_ONLY_PNG
#include <stb/stb_image.h>
#include <stb/stb_image_write.h>

int main(void)
{
    enum { SIDE = 32 };
    static unsigned char picture[SIDE * SIDE * 3];
    for (size_t i = 0; i < sizeof picture; i++)
        picture[i] = (unsigned char)(i * i / 97);
    int size, width, height;
    unsigned char *png = stbi_write_png_to_mem(picture, 0, SIDE, SIDE, 3, &size);
    return !stbi_load_from_memory(png, size, &width, &height, NULL, 4);
}

/* Prints what ResNet-18 sees in a picture. `./examples/classify-c` makes the files and runs:
 *
 *   torsh-compile resnet18.onnx -dim=batch=1 -o libresnet18.a
 *   cc classify.c libresnet18.a -lm -pthread -o classify
 *   ./classify picture.ppm labels.txt
 */
#include <stdio.h>
#include <stdlib.h>

#include "libresnet18.h"

enum { COLORS = 3, SIDE = 224, CLASSES = 1000, SHOWN = 5, LABEL_BYTES = 256 };

/* The statistics of ImageNet, which the weights expect to have been taken out. */
static const float MEAN[COLORS] = {0.485f, 0.456f, 0.406f};
static const float DEVIATION[COLORS] = {0.229f, 0.224f, 0.225f};

static float image[COLORS][SIDE * SIDE];
static char labels[CLASSES][LABEL_BYTES];

static void require(bool holds, const char *path, const char *problem) {
  if (holds) return;
  fprintf(stderr, "error: `%s` %s\n", path, problem);
  exit(1);
}

static void read_picture(const char *path) {
  static unsigned char pixels[SIDE * SIDE][COLORS];
  int width = 0, height = 0, brightest = 0;
  FILE *file = fopen(path, "rb");
  require(file, path, "cannot be opened");
  bool suits = fscanf(file, "P6 %9d %9d %9d%*c", &width, &height, &brightest) == 3 &&
               width == SIDE && height == SIDE && brightest == 255;
  require(suits && fread(pixels, sizeof pixels, 1, file), path, "is not a 224 by 224 PPM picture");
  fclose(file);
  for (int color = 0; color < COLORS; color++) {
    for (int at = 0; at < SIDE * SIDE; at++) {
      image[color][at] = (pixels[at][color] / 255.0f - MEAN[color]) / DEVIATION[color];
    }
  }
}

static void read_labels(const char *path) {
  FILE *file = fopen(path, "r");
  require(file, path, "cannot be opened");
  for (int label = 0; label < CLASSES; label++) {
    require(fgets(labels[label], LABEL_BYTES, file), path, "lacks a line for some class");
  }
  fclose(file);
}

int main(int count, char **arguments) {
  if (count != 3) {
    fprintf(stderr, "usage: classify PICTURE.ppm LABELS.txt\n");
    return 1;
  }
  read_picture(arguments[1]);
  read_labels(arguments[2]);

  float shares[CLASSES];
  torsh_error error;
  if (resnet18_main(image[0], shares, &error) != TORSH_OK) {
    fprintf(stderr, "%s\n", error.message);
    return 1;
  }

  for (int shown = 0; shown < SHOWN; shown++) {
    int best = 0;
    for (int label = 1; label < CLASSES; label++) {
      if (shares[label] > shares[best]) best = label;
    }
    printf("%6.1f%%  %s", 100 * shares[best], labels[best]);
    shares[best] = -1;
  }
  return 0;
}

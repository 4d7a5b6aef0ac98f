#pragma once

#include "speech/batch.h"

namespace nerv::speech {

/// Refuses a matrix that cannot be samples as nerv.load gives them.
void require_samples(const Matrix& samples);

/// Each channel at another rate, by soxr. That runs on the host, so samples on a GPU go there and back.
Matrices resample(const Matrices& recordings, double from, double to);

/// A column of Float at another rate, by the short windowed sinc that Kaldi's feature programs use.
Matrix resample_as_kaldi(const Matrix& signal, double from, double to);

}  // namespace nerv::speech

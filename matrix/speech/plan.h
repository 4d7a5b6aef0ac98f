#pragma once

#include "kernels/features.h"
#include "speech/batch.h"
#include "speech/filters.h"

namespace nerv::speech {

/// What follows from a set of options: the kernel's settings, and its tables on one device.
class Plan {
public:
    /// Checks the options. The last few plans are kept, so that a call for each short file pays for one.
    static std::shared_ptr<const Plan> of(const FeatureOptions& options, Device device);

    Plan(const FeatureOptions& options, Device device);

    Index width() const { return settings_.width; }
    Index count_frames(Index samples) const;

    kernels::Features kernel(const kernels::Batch& batch) const;

private:
    class BandTables {
    public:
        BandTables() = default;
        BandTables(Device device, const std::vector<Band>& bands);

        kernels::Bands get() const { return {count_, runs_.data(), weights_.data()}; }

    private:
        int count_ = 0;
        Table<kernels::Bands::Run> runs_;
        Table<float> weights_;
    };

    void plan_frames();
    void plan_energy();
    void plan_fbank();
    void plan_mfcc();
    void plan_spectrogram();

    FeatureOptions options_;
    Device device_;
    kernels::Features settings_{};
    Table<float> window_;
    Table<kernels::RealFft::Root> roots_;
    BandTables mel_, cepstra_;
};

}  // namespace nerv::speech

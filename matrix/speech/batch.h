// What every op on a list of utterances needs.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "core/matrix.h"
#include "kernels/batch.h"

namespace nerv::speech {

using Matrices = std::vector<Matrix>;

/// An array of plain structs, on the device whose kernels read it.
template <class T>
class Table {
public:
    Table() = default;
    Table(Device device, const std::vector<T>& values);

    const T* data() const { return bytes_ ? static_cast<const T*>(bytes_->view().data) : nullptr; }

private:
    std::optional<Matrix> bytes_;
};

Matrix copy_of_bytes(Device device, std::span<const std::byte> bytes);

template <class T>
Table<T>::Table(Device device, const std::vector<T>& values) {
    if (!values.empty()) bytes_ = copy_of_bytes(device, std::as_bytes(std::span(values)));
}

/// Results and inputs, in pairs, for one kernel. There must be at least one pair, and they must outlive this.
class Batch {
public:
    Batch(const Matrices& out, const Matrices& in);

    const kernels::Batch& get() const { return batch_; }

private:
    Table<kernels::Utterance> table_;
    kernels::Batch batch_{};
};

/// The features that have any values, as Float or Double. Refuses ones that differ in class or in width.
Matrices computable_features(const Matrices& features);

/// Calls `op` once, on the computable features, and gives each result the type of its input. Empty features give a
/// result with `widening` times their columns.
Matrices transform_features(const Matrices& features, Index widening,
                            const std::function<Matrices(const Matrices&)>& op);

}  // namespace nerv::speech

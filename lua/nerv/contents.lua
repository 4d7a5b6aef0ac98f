-- The parts of `nerv` that load on first use, each with its module. `nerv.NAME` is the class that the module defines
-- under that name, or else what the module returns.
return {
    nn = "nerv.nn",
    optim = "nerv.optim",
    Trainer = "nerv.train.trainer",
    corpus = "nerv.corpus",

    plot = "nerv.plot",
    speech = "nerv.speech",
    CuTexture = "nerv.texture",
    timeit = "nerv.timeit",

    Param = "nerv.params",
    MatrixParam = "nerv.params",
    BiasParam = "nerv.params",
    LinearTransParam = "nerv.params",
    ParamRepo = "nerv.params.repo",

    Layer = "nerv.layers.layer",
    AffineLayer = "nerv.layers.affine",
    AffineRecurrentLayer = "nerv.layers.affine_recurrent",
    BiasLayer = "nerv.layers.bias",
    CombinerLayer = "nerv.layers.combiner",
    DAGLayer = "nerv.layers.dag",
    GRULayer = "nerv.layers.recurrent",
    LSTMLayer = "nerv.layers.recurrent",
    MSELayer = "nerv.layers.mse",
    ReluLayer = "nerv.layers.activations",
    SigmoidLayer = "nerv.layers.activations",
    SoftmaxLayer = "nerv.layers.activations",
    SoftmaxCELayer = "nerv.layers.softmax_ce",
    WindowLayer = "nerv.layers.window",
    LayerRepo = "nerv.layers.repo",
    gradcheck = "nerv.layers.gradcheck",

    ChunkFile = "nerv.classic.chunk_file",
    DataReader = "nerv.data",
    DataBuffer = "nerv.data",
    SGDBuffer = "nerv.data.sgd_buffer",
    TNetReader = "nerv.data.tnet_reader",
}

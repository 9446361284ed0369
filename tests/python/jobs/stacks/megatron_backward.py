"""It calls the autograd engine itself, as Megatron does. Backward takes twice as long as forward."""

import torch
from sleeping import Sleep


class Model(torch.nn.Linear):
    def forward(self, x):
        return Sleep.apply(super().forward(x), 0.005)


model = Model(4, 4)
opt = torch.optim.AdamW(model.parameters())
for x in torch.utils.data.DataLoader(torch.randn(320, 4), batch_size=4):
    loss = model(x).sum()
    torch.autograd.Variable._execution_engine.run_backward(
        tensors=(loss,),
        grad_tensors=(torch.ones_like(loss),),
        keep_graph=False,
        create_graph=False,
        inputs=(),
        allow_unreachable=True,
        accumulate_grad=True,
    )
    opt.step()

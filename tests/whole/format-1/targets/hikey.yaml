ssh: "linaro@hikey.example"
port: 2222
as_root: ["sudo","-n"]
tags: ["rack"]

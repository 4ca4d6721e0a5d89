package owner

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
)

func freshMemory() *int { return new(int) }

func TestMemoryLastsUntilItsOwnerIsForgotten(t *testing.T) {
	var memories Memories[int]
	memory := memories.Of(web, freshMemory)
	memories.Of(&metav1.ObjectMeta{Name: "other"}, freshMemory)
	key := cache.MetaObjectToName(web)
	if memory == nil || memories.Of(web, freshMemory) != memory || memories.Peek(key) != memory {
		t.Error("the owner has lost its memory")
	}

	memories.Forget(key)
	if memories.Peek(key) != nil {
		t.Error("a forgotten owner has a memory")
	}
}

func TestSuccessorStartsWithAFreshMemory(t *testing.T) {
	var memories Memories[int]
	inherited := memories.Of(earlierWeb, freshMemory)
	if memories.Of(web, freshMemory) == inherited {
		t.Error("it has its predecessor's memory")
	}
}
